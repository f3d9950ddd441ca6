from envcheck.cli import entry

entry()
