options:
  who: [shop]
expect:
  error: who
