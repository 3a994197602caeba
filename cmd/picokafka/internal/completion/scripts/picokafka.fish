# In ~/.config/fish/config.fish: picokafka completion fish | source
function __picokafka_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct | string unescape)
    set -l candidates ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
    if test "$candidates[1]" = :files
        __fish_complete_path "$typed"
    else
        string join \n -- $candidates
    end
end
complete -c picokafka -f -a '(__picokafka_complete)'
