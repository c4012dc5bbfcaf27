"""The languages that the multilingual model was trained on, by script. Its vocabulary has tags for many more."""

_BY_SCRIPT = {
    "LATIN": "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv",
    "CYRILLIC": "bg ru uk",
    "GREEK": "el",
}
SCRIPTS = {code: script for script, codes in _BY_SCRIPT.items() for code in codes.split()}
