from tests.support.real_vllm import set_environment

set_environment()
