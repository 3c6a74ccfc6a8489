options: {inline: {paths: {../a.yml: ""}}}
expect: {error: leaves the tree}
