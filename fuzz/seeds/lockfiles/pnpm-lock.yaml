lockfileVersion: '9.0'

importers:

  .:
    dependencies:
      '@team/ui':
        specifier: ^2.0.0
        version: 2.0.0(left@1.0.0)
      lib:
        specifier: workspace:*
        version: link:lib

  lib: {}

packages:

  '@team/ui@2.0.0':
    resolution: {integrity: sha512-djrVF4j7jzmoodHXwlVXfN+DT5KXpncnM1Gj85afmzxnUISEfBTfTTjRR8Cs8ha8ZaiiIeOm4vihrmkQoN8nKg==}
    engines: {node: '>=18'}

  fork@git+https://git.example.org/fork.git#0a1b2c:
    resolution: {commit: 0a1b2c, repo: https://git.example.org/fork.git, type: git}
    version: 1.0.0

  left@1.0.0:
    resolution: {integrity: sha512-VFHHgvHN/0M3u0pHKA0QQYhwtJl/qCx0ih90/p/eKnVQStg/la0JWV5tSLrM1ZqXGT6dMXVtqtrpP4cCYOSvHA==, tarball: https://npm.example.org/left/-/left-1.0.0.tgz}

snapshots:

  '@team/ui@2.0.0(left@1.0.0)':
    dependencies:
      left: 1.0.0

  left@1.0.0: {}
