#compdef larder
# Completion for larder. In ~/.zshrc, after compinit: eval "$(larder completion zsh)"
_larder() {
	local -a lines
	lines=(${(f)"$(${(Q)words[1]/#\~/$HOME} __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if [[ $lines[1] == :file ]]; then
		compset -P 1 '--*='
		_files
	else
		lines=("${(@)lines/$'\t'/:}")
		_describe larder lines
	fi
}
if [[ $funcstack[1] == _larder ]]; then # loaded from $fpath
	_larder "$@"
else
	compdef _larder larder
fi
