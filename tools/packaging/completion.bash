# shellcheck shell=bash
# Completion for lockfilter, which lists the candidates itself: see cli/completion.cpp.

_lockfilter() {
  local word=$2 line=${COMP_LINE:0:COMP_POINT} kind stem candidate
  local -a candidates
  COMPREPLY=()
  { read -r kind && IFS= read -r stem && mapfile -t candidates; } < <("${1/#\~/$HOME}" __complete "$line" 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    command) declare -F _command_offset >/dev/null && _command_offset "$(_lockfilter_workload_index)" ;;
    parts) compopt -o nospace ;&
    words)
      # Readline replaces $word, which may start before the stem or, after a colon, inside it.
      for candidate in "${candidates[@]}"; do
        candidate=${line%"$stem"}$candidate
        COMPREPLY+=("${candidate:${#line}-${#word}}")
      done
      # After a sole candidate, readline would close the filter's quote.
      [[ $kind == parts && ${#candidates[@]} == 1 && $line == *[\'\"]* ]] && COMPREPLY+=("${COMPREPLY[0]} ")
      ;;
  esac
}

_lockfilter_workload_index() {
  local i
  for i in "${!COMP_WORDS[@]}"; do [[ ${COMP_WORDS[i]} != -- ]] || break; done
  echo $((i + 1))
}

complete -F _lockfilter lockfilter
