---
argument_specs:
  main:
    short_description: Removes what the other roles have installed, and nothing that existed before.
    options: {}
