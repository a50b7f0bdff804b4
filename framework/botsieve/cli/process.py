"""Settings for the whole process, which the command may choose and a library may not."""


def tune_process() -> None:
    pass
