options:
  who: shop
expect:
  files:
    greeting.txt: |
      Hello, shop!
  revision: "1"
