#compdef lockfilter
# lockfilter lists the candidates itself: see cli/completion.cpp.

local -a answer=("${(@f)$(${(Q)~words[1]} __complete "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)}")
local stem=$answer[2]

case $answer[1] in
  files) compset -P '--*='; _files ;;
  command)
    local dashes=${words[(i)--]}
    shift $dashes words
    (( CURRENT -= dashes ))
    _normal
    ;;
  words | parts)
    compset -p $(( $#PREFIX - $#stem ))
    if [[ $answer[1] == words ]]; then
      compadd -- "${(@)answer[3,-1]}"
    else
      compadd -Q -S '' -- "${(@)answer[3,-1]}"
    fi
    ;;
esac
