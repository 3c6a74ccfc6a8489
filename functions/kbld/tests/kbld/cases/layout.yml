numbers: [1000000, 1.0, 1e3, 1.5e10, 0.000001, 2.5, 1e23, 0644, 0x1f, -0.0]
words: [yes, "yes", "1.0", 2001-01-01, "", ~, "<&>", "a: b", "née", "tab\there", "1:20"]
10: ten
9: nine
a10: x
a9: x
B: x
_: x
folded: one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
quoted: "one: two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen\tsixteen seventeen"
block: "first\n  second\n"
base: &base {a: 1, empty: {}, none: []}
merged: {<<: *base, a: 2}
---
{}
---
# Only a comment.
---
kind: List
items: [{kind: First}, {kind: Second, items: [{stays: nested}]}, {}]
---
kind: List
items: []
#=== output
---
_: x
"9": nine
"10": ten
B: x
a9: x
a10: x
base:
  a: 1
  empty: {}
  none: []
block: |
  first
    second
folded: one two three four five six seven eight nine ten eleven twelve thirteen fourteen
  fifteen sixteen
merged:
  a: 2
  empty: {}
  none: []
numbers:
- 1000000
- 1
- 1000
- 15000000000
- 1e-06
- 2.5
- 1e+23
- 420
- 31
- 0
quoted: "one: two three four five six seven eight nine ten eleven twelve thirteen
  fourteen fifteen\tsixteen seventeen"
words:
- true
- "yes"
- "1.0"
- "2001-01-01"
- ""
- null
- <&>
- 'a: b'
- née
- "tab\there"
- "1:20"
---
kind: First
---
items:
- stays: nested
kind: Second
---
{}
