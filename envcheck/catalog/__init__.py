"""Profiles: what wheels get wrong or omit. The data is in profiles/."""
