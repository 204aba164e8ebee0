# Completion for larder. In ~/.bashrc: eval "$(larder completion bash)"
_larder() {
	local word _
	COMPREPLY=()
	while IFS=$'\t' read -r word _; do
		[[ $word == :file ]] && return # with no reply, bash completes a file's name
		COMPREPLY+=("$word")
	done < <("${1/#\~/$HOME}" __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
	compopt +o default 2>/dev/null || true # bash 3 has no compopt
}
complete -o default -F _larder larder
