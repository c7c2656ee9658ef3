package phrase

import "strings"

// IsTypoOf reports whether two words differ by at most that many slips, in any case. A slip is a letter added,
// dropped or replaced, or two letters that changed places.
func IsTypoOf(a, b string, slips int) bool {
	return differAtMost(strings.ToLower(a), strings.ToLower(b), slips)
}

func differAtMost(a, b string, slips int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || slips == 0 {
		return len(a)+len(b) <= slips
	}
	slips--
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return differAtMost(a[1:], b, slips) || differAtMost(a, b[1:], slips) || differAtMost(a[1:], b[1:], slips) ||
		swapped && differAtMost(a[2:], b[2:], slips)
}
