// Package policies holds what the packages above larder need to know of a Policy, and its users do not.
package policies

import "github.com/larder-cache/larder"

// WithWindows gives a policy that sets none of the three windows those of larder.Short.
func WithWindows(p larder.Policy) larder.Policy {
	if p.MaxAge == 0 && p.StaleWhileRevalidate == 0 && p.StaleIfError == 0 {
		p.MaxAge, p.StaleWhileRevalidate = larder.Short.MaxAge, larder.Short.StaleWhileRevalidate
	}
	return p
}
