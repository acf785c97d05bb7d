---
galaxy_info:
  role_name: netcheck
  namespace: netcheck
  author: The netcheck project
  description: Installs netcheck's agent, identities, config and prolog wrapper
  license: MIT
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
      versions: [all]
    - name: EL
      versions: [all]
dependencies: []
