# shellcheck shell=bash
# Debian 12 has Linux 6.12 only in bookworm-security, which a root made by debootstrap lacks.

# If so, gives this shell's apt commands lists of their own, with that suite from the same mirror.
add_security_suite() {
  # shellcheck disable=SC2016 # apt expands them
  local sources folder=${LOCKFILTER_CACHE:-$HOME/.cache/lockfilter}/apt format='$(CODENAME) $(REPO_URI)'
  sources=$(apt-get indextargets --format "$format")
  [[ $sources != *bookworm-security* ]] || return 0

  export APT_CONFIG=$folder/apt.conf
  mkdir -p "$folder/lists/partial"
  (
    flock 9
    [[ ! -e $folder/updated || -n $(find "$folder/updated" -mmin +60) ]] || exit 0
    sed -nE 's|^bookworm (.*)/$|deb \1 bookworm main\ndeb \1-security bookworm-security main|; T; p; q' \
      <<<"$sources" >"$folder/sources.list"
    printf 'Dir::%s "%s";\n' Etc::SourceList "$folder/sources.list" Etc::SourceParts - \
      State::Lists "$folder/lists" Cache "$folder" >"$APT_CONFIG"
    apt-get -qq -o APT::Sandbox::User=root update --error-on=any >&2 ||
      { echo "Linux 6.12 is in bookworm-security: add that to apt's sources" >&2 && exit 1; }
    touch "$folder/updated"
  ) 9>"$folder/lock"
}
