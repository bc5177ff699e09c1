lockfileVersion: '6.0'

dependencies:
  lib:
    specifier: link:../lib
    version: link:../lib

packages:

  /@team/ui@2.0.0(left@1.0.0):
    resolution: {integrity: sha512-djrVF4j7jzmoodHXwlVXfN+DT5KXpncnM1Gj85afmzxnUISEfBTfTTjRR8Cs8ha8ZaiiIeOm4vihrmkQoN8nKg==}
    dev: false

  file:vendor/old.tgz:
    resolution: {integrity: sha512-ptlvoF+yQ6EwgqIRlevRJvxC8vFYz14AQuT5VrYNfttLNjvNQc5DOzO3AkMD008Oyq1QcYQb062j6Z1o8AuJsg==, tarball: file:vendor/old.tgz}
    name: old
    version: 1.0.0
