%YAML 1.1
---
base: &base {mode: 0644, open: no, ratio: 1.5e3, "on": ~}
copy:
  <<: [*base, {size: 0x1F}]
  args: [-f, -]
  ? key
  : !!binary aGk=
...
--- # second
- |
  text
- !!int '7'
