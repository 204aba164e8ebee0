package keys

import "strings"

// maxParameterName is shorter than most tokens.
const maxParameterName = 30

// AppendTarget appends a request's path and query with "*" for each of the query's values, as in /p?page=*&token=*.
// It also hides a segment's parameters, such as ;jsessionid=..., and leaves a fragment out.
func AppendTarget(dst []byte, target string) []byte {
	target, _, _ = strings.Cut(target, "#")
	path, query, hasQuery := strings.Cut(target, "?")
	for path != "" {
		plain, parameters, found := strings.Cut(path, ";")
		if dst, path = append(dst, plain...), ""; found {
			dst = append(dst, ";*"...)
			if slash := strings.IndexByte(parameters, '/'); slash >= 0 {
				path = parameters[slash:]
			}
		}
	}
	if !hasQuery {
		return dst
	}
	separator := byte('?')
	for parameter := range strings.SplitSeq(query, "&") {
		dst, separator = append(dst, separator), '&'
		// What has no value may be one itself: a bare token, or one in base64 with its padding.
		if name, value, _ := strings.Cut(parameter, "="); strings.Trim(value, "=") != "" && isParameterName(name) {
			dst = append(append(dst, name...), '=')
		}
		dst = append(dst, '*')
	}
	return dst
}

func isParameterName(name string) bool {
	return len(name) <= maxParameterName && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.[]$", r)
	})
}
