#! Lets kbld replace the function's image with its relocated copy.
apiVersion: kbld.k14s.io/v1alpha1
kind: Config
searchRules:
- keyMatcher:
    path: [spec, function]
