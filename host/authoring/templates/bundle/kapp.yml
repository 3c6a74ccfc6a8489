#! The install is done once steps get this version's image.
apiVersion: kapp.k14s.io/v1alpha1
kind: Config
waitRules:
- supportsObservedGeneration: true
  conditionMatchers:
  - {type: RolledOut, status: "True", success: true}
  resourceMatchers:
  - apiGroupKindMatcher: {apiGroup: data.packaging.carvel.dev, kind: PackageFunction}
