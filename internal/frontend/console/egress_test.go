package console

import (
	"testing"

	"github.com/roostvm/roost/client"
)

func TestRemedyIsNeverMoreThanOneHost(t *testing.T) {
	for _, c := range []struct {
		record client.EgressRecord
		want   string
	}{
		{client.EgressRecord{Host: "example.com", Reason: "not_allowed"}, "example.com"},
		{client.EgressRecord{Host: "example.com", Port: 8443, Reason: "port_not_allowed"}, "example.com:8443"},
		{client.EgressRecord{Host: "203.0.113.9", Port: 5432, Reason: "direct_address"}, "203.0.113.9/32:5432"},
		{client.EgressRecord{Host: "example.com", Address: "203.0.113.9", Port: 123, Reason: "udp"}, "203.0.113.9/32:123"},
		{client.EgressRecord{Host: "10.0.0.1", Port: 80, Reason: "private_address"}, ""},
		{client.EgressRecord{Host: "example.com", Port: 443, Reason: "name_mismatch"}, ""},
		// A guest can ask its resolver for any text.
		{client.EgressRecord{Host: "*", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "*.com", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "＊.com", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "defaults", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "defaults.", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "ｄefaults", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "0.0.0.0/0", Reason: "not_allowed"}, ""},
		{client.EgressRecord{Host: "a.example b.example", Reason: "not_allowed"}, ""},
	} {
		if got := remedy(c.record); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.record, got, c.want)
		}
	}
}
