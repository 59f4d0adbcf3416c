---
dependencies:
  - role: common
