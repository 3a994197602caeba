#compdef picokafka
# In ~/.zshrc, after compinit: source <(picokafka completion zsh)
_picokafka() {
  local -a candidates
  candidates=(${(f)"$(${~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ $candidates[1] == :files ]]; then
    _files
  else
    compadd -a candidates
  fi
}
if [[ $funcstack[1] == _picokafka ]]; then
  _picokafka "$@"
else
  compdef _picokafka picokafka
fi
