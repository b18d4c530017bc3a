# shellcheck shell=bash
# The guests' kernels and perf's source are in suites that the machine's apt may not know. These functions reach
# them through the machine's own mirror, and leave its settings alone.

cache=${LOCKFILTER_CACHE:-$HOME/.cache/lockfilter}

# Prints the address from which apt gets the first of these suites that it knows.
mirror_of() { # PATTERN
  # shellcheck disable=SC2016 # apt expands them
  APT_CONFIG='' apt-get indextargets --format '$(CODENAME) $(REPO_URI)' | sed -nE "s,^($1) (.*)/\$,\\2,p" | sed -n 1p
}

debian_mirror() {
  mirror_of 'bookworm|trixie' | grep . ||
    { echo "apt knows no mirror of Debian 12 or 13; try apt-get update" >&2 && return 1; }
}

# Gives this shell's apt commands package lists of their own, at most an hour old when ./dev started. They stay as
# they are until it ends, or a guest could boot a newer kernel than the one that its module was built for.
use_own_package_lists() { # ARCHITECTURE
  local architecture=$1
  local folder=$cache/apt-$architecture oldest=$((${LOCKFILTER_STARTED:-$EPOCHSECONDS} - 3600)) mirror security
  mkdir -p "$folder/lists/partial"
  export APT_CONFIG=$folder/apt.conf
  (
    flock 9
    [[ ! -e $folder/updated || $(date -r "$folder/updated" +%s) -lt $oldest ]] || exit 0
    mirror=$(debian_mirror) || exit
    security=$(mirror_of 'bookworm-security|trixie-security')
    printf 'deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' "$mirror" bookworm \
      "${security:-$mirror-security}" bookworm-security "$mirror" trixie-backports >"$folder/sources.list"
    # apt takes a lock beside its status file, so two architectures cannot share one.
    touch "$folder/status"
    printf 'Dir::%s "%s";\n' Etc::SourceList "$folder/sources.list" Etc::SourceParts - State::Lists "$folder/lists" \
      State::status "$folder/status" Cache "$folder" >"$APT_CONFIG"
    printf 'APT::%s;\n' 'Sandbox::User "root"' "Architecture \"$architecture\"" "Architectures \"$architecture\"" >>"$APT_CONFIG"
    apt-get -qq update --error-on=any >&2 && apt-cache gencaches >/dev/null && touch "$folder/updated"
  ) 9>"$folder/lock"
}
