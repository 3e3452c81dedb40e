package account

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestUserFollowsTheFiles(t *testing.T) {
	etc := t.TempDir()
	db := NewDatabase(etc, "sprite")
	for _, step := range []struct {
		file, contents string
		want           User
	}{
		{"passwd", "broken\nsprite:x:no:1::/:\n", User{"root", "/root", "/bin/sh", 0, 0, []uint32{0}, nil}},
		{"passwd", "sprite:x:7:8::/home/s:/bin/bash", User{"sprite", "/home/s", "/bin/bash", 7, 8, []uint32{8}, nil}},
		{"group", "a:x:27:b,sprite\nc:x:28:sprites\nd\n", User{"sprite", "/home/s", "/bin/bash", 7, 8, []uint32{8, 27}, nil}},
	} {
		if err := os.WriteFile(etc+"/"+step.file, []byte(step.contents), 0o644); err != nil {
			t.Fatal(err)
		}
		if got := db.User(); !reflect.DeepEqual(got, step.want) {
			t.Errorf("with %q: got %+v, want %+v", step.contents, got, step.want)
		}
	}
}

func TestLookup(t *testing.T) {
	etc := t.TempDir()
	for file, contents := range map[string]string{
		"passwd": "app:x:500:501::/srv:/bin/ash\n",
		"group":  "staff:x:50:app\naudio:x:63:\n",
	} {
		if err := os.WriteFile(etc+"/"+file, []byte(contents), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	db := NewDatabase(etc, "")
	for spec, want := range map[string]User{
		"app":       {"app", "/srv", "/bin/ash", 500, 501, []uint32{501, 50}, nil},
		"500":       {"app", "/srv", "/bin/ash", 500, 501, []uint32{501, 50}, nil},
		"app:":      {"app", "/srv", "/bin/ash", 500, 501, []uint32{501, 50}, nil},
		"app:audio": {"app", "/srv", "/bin/ash", 500, 63, []uint32{63}, nil},
		"77":        {"77", "/", "/bin/sh", 77, 0, []uint32{0}, nil},
		"77:88":     {"77", "/", "/bin/sh", 77, 88, []uint32{88}, nil},
		"root:root": {"root", "/root", "/bin/sh", 0, 0, []uint32{0}, nil},
		"0":         {"root", "/root", "/bin/sh", 0, 0, []uint32{0}, nil},
	} {
		if got, err := db.Lookup(spec); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", spec, got, err, want)
		}
	}
	for spec, want := range map[string]string{
		"web": "no user", "-1": "no user", "4294967295": "no user", "app:web": "no group", "app:4294967295": "no group",
		":staff": "not a user", "app:50:50": "not a user",
	} {
		got, err := db.Lookup(spec)
		if err == nil || !strings.Contains(err.Error(), want) || got.Check() == nil || got.UID != nobody {
			t.Errorf("%s: got %+v, %v; want nobody and %q", spec, got, err, want)
		}
	}
}
