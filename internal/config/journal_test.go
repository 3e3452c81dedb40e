package config

import (
	"testing"
	"time"
)

func TestRetention(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{"90d": 90 * day, "365 Days": 365 * day, "1 day": day, "12H": 12 * time.Hour, "0": 0, "65535d": 65535 * day} {
		if got, err := parseRetention(text); err != nil || got != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "90", "6m", "-1d", "1.5d", "d", "1y", "999999999d"} {
		if got, err := parseRetention(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}
