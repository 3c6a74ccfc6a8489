"""A pkgfn template function that runs KCL."""
