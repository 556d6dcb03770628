"""The frame of a page that loads nothing else."""

from importlib.resources import files

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
"""


def html_page(title: str, body: str) -> str:
    style = files(__package__).joinpath("report.css").read_text()
    return f"{_HEAD}<title>{title}</title>\n<style>{style}</style>\n<main>{body}</main>\n"
