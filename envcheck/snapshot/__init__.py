"""The facts about one machine: their types, a view of its files, and how they are masked and stored."""
