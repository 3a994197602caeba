# In ~/.bashrc: source <(picokafka completion bash)
_picokafka() {
  local line=${COMP_LINE:0:COMP_POINT} words typed kept candidate
  # COMP_WORDS would split URLs at their colons. Without -r, read undoes backslashes.
  # The dot makes a last word even where nothing is typed yet.
  # shellcheck disable=SC2162
  read -a words <<<"${line//[\"\']/}."
  typed=${words[${#words[@]} - 1]%.}
  words[${#words[@]} - 1]=$typed
  # Bash replaces only what follows the word's last = or colon.
  kept=${typed%"${typed##*[=:]}"}
  COMPREPLY=()
  while IFS= read -r candidate; do
    if [[ $candidate == :files ]]; then
      compopt -o default 2>/dev/null
    else
      printf -v candidate %q "${candidate#"$kept"}"
      COMPREPLY+=("$candidate")
    fi
  done < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
}
complete -F _picokafka picokafka
