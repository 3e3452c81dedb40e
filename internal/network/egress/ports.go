package egress

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// PortRange holds the ports from First to Last. In JSON it is 443 or "8000-8100".
type PortRange struct{ First, Last uint16 }

func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalJSON writes one port as a number, and more as a string.
func (r PortRange) MarshalJSON() ([]byte, error) {
	if r.First == r.Last {
		return []byte(r.String()), nil
	}
	return []byte(`"` + r.String() + `"`), nil
}

func parsePorts(text string) (PortRange, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if firstErr != nil || lastErr != nil || first == 0 || last < first {
		return PortRange{}, fmt.Errorf(`%.80q is not a port from 1 to 65535, or a range such as "8000-8100"`, text)
	}
	return PortRange{uint16(first), uint16(last)}, nil
}

// merged returns the same ports in order, as ranges that do not overlap.
func merged(ranges []PortRange) (result []PortRange) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b PortRange) int { return cmp.Compare(a.First, b.First) }) {
		if last := len(result) - 1; last >= 0 && r.First <= result[last].Last {
			result[last].Last = max(result[last].Last, r.Last)
		} else {
			result = append(result, r)
		}
	}
	return result
}

// hasPort needs merged ranges.
func hasPort(ranges []PortRange, port uint16) bool {
	i, _ := slices.BinarySearchFunc(ranges, port, func(r PortRange, port uint16) int { return cmp.Compare(r.Last, port) })
	return i < len(ranges) && ranges[i].First <= port
}
