"""Repairs: typed actions, one plan for all findings, and the shell script that carries it out."""
