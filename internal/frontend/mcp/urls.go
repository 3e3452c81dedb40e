package mcp

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/roostvm/roost/client"
)

const defaultShareTime = time.Hour

func (h *Handler) addURLTools() {
	add(h, about{"url_get", "Get a sprite's URL", reads,
		"Get the URL of a sprite or of one of its ports, and whether it is private. " +
			"The main URL leads to the service with an http_port, or else to port 8080."}, call.getURL)
	add(h, about{"url_share", "Make a share link", adds | reachesOut,
		"Make a link that opens a private URL for a time, to whoever has it."}, call.shareURL)
	add(h, about{"url_update", "Make a URL public or private", destroys | repeatable | reachesOut,
		"Open a sprite's main URL to everyone, or make it private again. Prefer url_share."}, call.setURL)
}

func privacy(public bool) string {
	if public {
		return "public"
	}
	return "private"
}

type onURL struct {
	onSprite
	Port int `json:"port,omitempty" jsonschema:"A port in the sprite. Default: the main URL"`
}

type address struct {
	URL    string `json:"url"`
	Public bool   `json:"public" jsonschema:"Anyone can open it. A private URL needs a sign-in, a token or a link from url_share"`
}

func toAddress(m client.MachineInfo, port int) address {
	return address{m.PortURL(port), port == 0 && m.URLSettings.Auth == client.URLPublic}
}

func (a address) text() string {
	if a.Public {
		return a.URL + " is public: anyone can open it."
	}
	return a.URL + " is private: it needs a sign-in, a token or a link from url_share."
}

func (c call) getURL(ctx context.Context, in onURL) (address, error) {
	if in.Port > math.MaxUint16 {
		return address{}, fmt.Errorf("port must be from 1 to %d", math.MaxUint16)
	}
	m, err := c.machine(in.onSprite).Info(ctx)
	return toAddress(m, in.Port), err
}

type shareArguments struct {
	onURL
	Duration span `json:"duration,omitempty" jsonschema:"How long it lasts, such as 24h. Default 1h"`
}

type share struct {
	Link    string    `json:"link"`
	Expires time.Time `json:"expires_at"`
}

func (s share) text() string {
	return fmt.Sprintf("%s works until %s, for whoever has it.", s.Link, s.Expires.Format(time.RFC3339))
}

func (c call) shareURL(ctx context.Context, in shareArguments) (share, error) {
	lasts, err := in.Duration.parse("duration", defaultShareTime, math.MaxInt64)
	if err != nil {
		return share{}, err
	}
	s, err := c.machine(in.onSprite).CreateShare(ctx, client.ShareOptions{Duration: lasts, Port: in.Port})
	return share{s.Link, s.Expires.Truncate(time.Second)}, err
}

type setURLArguments struct {
	onSprite
	Public bool `json:"public"`
}

func (c call) setURL(ctx context.Context, in setURLArguments) (address, error) {
	access := client.URLPrivate
	if in.Public {
		access = client.URLPublic
	}
	m, err := c.machine(in.onSprite).SetURLAuth(ctx, access)
	return toAddress(m, 0), err
}
