package mcp

import (
	"bytes"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

// picture is a PNG of that width, with padding after it.
func picture(t *testing.T, width, padding int) client.CodeEvent {
	t.Helper()
	var file bytes.Buffer
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
		t.Fatal(err)
	}
	return client.CodeEvent{Result: &client.CodeResult{PNG: append(file.Bytes(), make([]byte, padding)...)}}
}

func gathered(t *testing.T, events ...client.CodeEvent) codeResult {
	t.Helper()
	var n notebook
	for _, event := range events {
		if err := n.take(event); err != nil {
			t.Fatal(err)
		}
	}
	return n.result()
}

func TestOnlyImagesThatAModelTakesAreReturned(t *testing.T) {
	events := []client.CodeEvent{
		{Result: &client.CodeResult{PNG: []byte("no image")}},
		{Result: &client.CodeResult{JPEG: picture(t, 1, 0).Result.PNG}},
		picture(t, maxImageSide+1, 0),
		picture(t, 1, maxImageBytes),
	}
	if r := gathered(t, events...); r.Images != 0 || !strings.Contains(r.text(), "Images left out: 4.") {
		t.Errorf("got %d images, and: %s", r.Images, r.text())
	}
	for range maxImages + 1 {
		events = append(events, picture(t, maxImageSide, 0))
	}
	if r := gathered(t, events...); r.Images != maxImages || len(r.images()) != maxImages || !strings.Contains(r.text(), "Images left out: 5.") {
		t.Errorf("got %d images, and: %s", r.Images, r.text())
	}
}

func TestTheTextOfCodeIsBounded(t *testing.T) {
	long := "first" + strings.Repeat("é", 1<<20) + "last"
	r := gathered(t, client.CodeEvent{Stdout: long}, client.CodeEvent{Stderr: long}, client.CodeEvent{Result: &client.CodeResult{Text: long}},
		client.CodeEvent{Exception: &client.CodeException{Name: long, Value: long, Traceback: long}})
	if text := r.text(); len(text) > 5*(headBytes+tailBytes) || strings.Count(text, "élast") != 4 || strings.Contains(text, replacement) {
		t.Errorf("got %d bytes: %.200s", len(text), text)
	}
}
