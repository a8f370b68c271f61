"""One module a suite. Each defines `SUITE`, and imports torch only inside functions: compiling needs none."""
