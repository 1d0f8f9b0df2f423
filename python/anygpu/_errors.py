"""The one error and the one warning that are not Python's own."""

import re


class NoDeviceError(ValueError, RuntimeError):
    """No device matches a requirement. The message has the likely cause, and what was found."""


class FallbackWarning(RuntimeWarning):
    """Work runs on a lesser device than was asked for, or than the machine has."""


# The library's messages give the way out in Rust.
_SPELLINGS = {
    r"`cast\(DType::F(\d+)\)`": r"`astype(float\1)`",
    r"`cast\(DType::I(\d+)\)`": r"`astype(int\1)`",
    r"`cast\(DType::U(\d+)\)`": r"`astype(uint\1)`",
    r"`cast\(DType::C(\d+)\)`": r"`astype(complex\1)`",
    r"`cast\(DType::Bool\)`": "`astype(bool)`",
    r", or in NumPy with `astype\(np\.\w+\)`": "",
    r", and tensors never promote": "",
    r"`cast`": "`astype`",
    r"`\.to\(&device\)`": "`.to_device(device)`",
    r"`Device::cpu\(\)`": '`device="cpu"`',
    r"`(sum|mean)_all`": r"`\1`",
    r"`(real|imag|abs)\(\)`": r"`\1`",
    r"`anygpu doctor`": "`python -m anygpu doctor`",
    r"bind it with `(read|write|uniform)`|set it with `field`": "give it by its name",
    r"name one with `on`": "give the kernel a `device`",
    r"declared so that it must be bound with `(read|write)`": "a buffer, so give it an array",
    r"at \S+\.rs:\d+:\d+,? ": "",
}


def reword(message: str) -> str:
    for rust, python in _SPELLINGS.items():
        message = re.sub(rust, python, message)
    return message
