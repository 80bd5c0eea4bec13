"""Triton's interpreter swaps in its own `triton.language` again at every call inside a kernel.

That is over a third of its time, and once in a launch, for each calling module, does the same.
"""


def swap_once_in_a_launch(interpreter):
    swap, launch, swapped = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def swap_unless_done(function):
        if function.__module__ not in swapped:
            swapped.add(function.__module__)
            return swap(function)

    def launch_afresh(*arguments, **options):
        swapped.clear()
        return launch(*arguments, **options)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = swap_unless_done, launch_afresh
