package oauth

import (
	"cmp"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"

	"github.com/roostvm/roost/internal/oauth"
)

const formType = "application/x-www-form-urlencoded"

func (h *Handler) register(w http.ResponseWriter, r *http.Request, _ string) error {
	var metadata oauth.Metadata
	if err := json.NewDecoder(r.Body).Decode(&metadata); err != nil {
		return oauth.Refuse(oauth.InvalidClientMetadata, "the body must be a JSON object of up to %d KiB, in which redirect_uris is a list: %.200s", maxBody>>10, err)
	}
	registration, err := h.config.Service.Register(metadata)
	if err == nil {
		writeJSON(w, http.StatusCreated, registration)
	}
	return err
}

// authorize sends a browser on to the console, which checks the request.
func (h *Handler) authorize(w http.ResponseWriter, r *http.Request, _ string) error {
	page, err := h.config.Service.Site().ConsentURL(r)
	if err == nil {
		w.Header().Set("Location", page)
		w.WriteHeader(http.StatusSeeOther)
	}
	return err
}

func (h *Handler) token(w http.ResponseWriter, r *http.Request, issuer string) error {
	params, shown, err := h.readForm(r)
	if err != nil {
		return err
	}
	issued, err := h.config.Service.Token(r.Context(), issuer, shown, params)
	if err == nil {
		writeJSON(w, http.StatusOK, issued)
	}
	return err
}

func (h *Handler) revoke(w http.ResponseWriter, r *http.Request, _ string) error {
	params, shown, err := h.readForm(r)
	if err == nil {
		err = h.config.Service.Revoke(r.Context(), shown, params.Get("token"))
	}
	if err == nil {
		writeJSON(w, http.StatusOK, struct{}{})
	}
	return err
}

// readForm reads the body alone, since a URL is no place for a secret.
func (h *Handler) readForm(r *http.Request) (url.Values, oauth.Credentials, error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != formType || r.ParseForm() != nil {
		return nil, oauth.Credentials{}, oauth.Refuse(oauth.InvalidRequest, "the body must be %s, of up to %d KiB", formType, maxBody>>10)
	}
	params := r.PostForm
	if err := oauth.CheckRepeats(params); err != nil {
		return nil, oauth.Credentials{}, err
	}
	id, secret, _ := r.BasicAuth()
	if id != "" && cmp.Or(params.Get("client_id"), id) != id {
		return nil, oauth.Credentials{}, oauth.Refuse(oauth.InvalidRequest, "the Authorization header and the body name different clients")
	}
	return params, oauth.Credentials{
		ID: cmp.Or(id, params.Get("client_id")), Secret: cmp.Or(secret, params.Get("client_secret")), Source: h.config.Source(r).String(),
	}, nil
}
