import pytest

from beamkit.messages import keeping_flags


@pytest.fixture(autouse=True)
def messages_as_the_command_gives_them():
    with keeping_flags():
        yield
