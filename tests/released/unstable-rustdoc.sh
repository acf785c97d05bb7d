#!/bin/sh
# Unlocks rustdoc's JSON. Set for all of cargo, the variable would have dependencies compiled again.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
