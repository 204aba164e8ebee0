# Completion for larder. Save it as ~/.config/fish/completions/larder.fish
function __larder_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' -- $HOME $words[1])
    $program __complete -- $words[2..] "$current" 2>/dev/null
end
complete -c larder -f -a '(__larder_complete | string match -v :file)'
complete -c larder -F -n '__larder_complete | string match -q :file'
