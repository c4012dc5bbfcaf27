"""The frame of a report: one HTML page that needs no network."""

from html import escape

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.6 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1, h2 { overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% }
th, td { text-align: start; vertical-align: top; padding: .4rem .6rem; border-top: 1px solid #8884 }
td:first-child { overflow-wrap: anywhere; width: 22% }
td ul { margin: .2rem 0; padding-inline-start: 1.2rem; font-size: .9rem; opacity: .8 }
audio { width: min(16rem, 40vw); height: 2.2rem }
del, ins { border-radius: .2rem; padding: 0 .15rem }
del { background: #e5484d33 }
ins { background: #3e8bff33 }
"""


def page(title: str, body: str) -> str:
    """The `title` is text, and the `body` is HTML."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_STYLE}</style>
<h1>{escape(title)}</h1>
{body}</html>
"""
