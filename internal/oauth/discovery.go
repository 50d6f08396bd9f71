package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/kitbag/kitbag/internal/redact"
	"github.com/kitbag/kitbag/internal/store"
)

const (
	maxMetadataBytes = 1 << 20
	issuerCacheLife  = time.Hour
)

// An authority is the authorization server of one MCP server, and what to ask it for.
type authority struct {
	oauthex.AuthServerMeta
	guard    guard
	resource string   // empty to omit the parameter
	scopes   []string // for a first login
}

// discover finds t's authority. The server's own metadata is read afresh each time, because
// that is how a move to another issuer shows.
func (m *Manager) discover(ctx context.Context, t Target, c challenge) (*authority, error) {
	server, err := secureURL(t.URL)
	if err != nil {
		return nil, err
	}
	a := &authority{guard: m.guard(t)}
	protected, err := findResourceMetadata(ctx, a.guard, server, c.MetadataURL)
	if err != nil {
		return nil, err
	}
	if a.resource, err = chooseResource(t, server, protected.Resource); err != nil {
		return nil, err
	}
	for _, a.scopes = range [][]string{t.Auth.Scopes, c.Scopes, protected.ScopesSupported} {
		if len(a.scopes) > 0 {
			break
		}
	}
	issuer, err := chooseIssuer(t, server, protected.AuthorizationServers)
	if err != nil {
		return nil, err
	}

	interactive := t.Kind() == KindOAuth
	if t.Auth.TokenURL != "" && (t.Auth.AuthorizationURL != "" || !interactive) {
		a.Issuer = issuer
	} else if a.AuthServerMeta, err = m.issuerMetadata(ctx, a.guard, issuer); err != nil {
		return nil, err
	} else if interactive && !slices.Contains(a.CodeChallengeMethodsSupported, "S256") {
		m.forgetIssuer(issuer)
		return nil, fmt.Errorf("%s does not advertise PKCE with S256; if it does support it, "+
			"set oauth.authorizationUrl and oauth.tokenUrl", redact.URL(issuer))
	}
	a.AuthorizationEndpoint = cmp.Or(t.Auth.AuthorizationURL, a.AuthorizationEndpoint)
	a.TokenEndpoint = cmp.Or(t.Auth.TokenURL, a.TokenEndpoint)
	if err := a.guard.checkURL(a.TokenEndpoint); err != nil {
		return nil, fmt.Errorf("token endpoint: %w", err)
	}
	if interactive {
		if err := a.guard.checkURL(a.AuthorizationEndpoint); err != nil {
			return nil, fmt.Errorf("authorization endpoint: %w", err)
		}
	}
	return a, nil
}

// findResourceMetadata returns the zero value for a server that publishes none.
// oauthex's reader is not used because it demands the URL letter for letter as the resource.
func findResourceMetadata(ctx context.Context, g guard, server *url.URL, announced string) (oauthex.ProtectedResourceMetadata, error) {
	root := origin(server) + "/.well-known/oauth-protected-resource"
	places := []string{announced, root + strings.TrimRight(server.EscapedPath(), "/"), root}
	for _, place := range slices.Compact(places) {
		if place == "" {
			continue
		}
		var found oauthex.ProtectedResourceMetadata
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
		if err != nil {
			return found, fmt.Errorf("resource metadata: %w", err)
		}
		req.Header.Set("Accept", "application/json")
		resp, err := g.client().Do(req)
		if err != nil {
			return found, fmt.Errorf("resource metadata: %w", err)
		}
		// Sites answer unknown paths with all sorts of pages, so anything else is "not here".
		err = json.NewDecoder(io.LimitReader(resp.Body, maxMetadataBytes)).Decode(&found)
		resp.Body.Close()
		if resp.StatusCode == http.StatusOK && err == nil && len(found.AuthorizationServers) > 0 {
			return found, nil
		}
	}
	return oauthex.ProtectedResourceMetadata{}, nil
}

// chooseResource never normalises: issuers compare the parameter as a string.
func chooseResource(t Target, server *url.URL, published string) (string, error) {
	switch {
	case t.Auth.Resource != nil:
		return *t.Auth.Resource, nil
	case published == "":
		written, _, _ := strings.Cut(t.URL, "#")
		return written, nil
	}
	// Otherwise one server could obtain a token meant for another.
	u, err := url.Parse(published)
	if err != nil || origin(u) != origin(server) || !strings.HasPrefix(server.Path+"/", strings.TrimRight(u.Path, "/")+"/") {
		return "", fmt.Errorf("the server asks for a token to another resource, %q; if that is right, set oauth.resource to it", published)
	}
	return published, nil
}

func chooseIssuer(t Target, server *url.URL, published []string) (string, error) {
	switch {
	case len(published) == 0:
		// Before 2025-06-18 a server was its own issuer. Configured endpoints make a better guess.
		if u, err := url.Parse(cmp.Or(t.Auth.AuthorizationURL, t.Auth.TokenURL)); err == nil && u.Host != "" {
			server = u
		}
		return cmp.Or(t.Auth.Issuer, origin(server)), nil
	case t.Auth.Issuer == "":
		return published[0], nil
	case slices.ContainsFunc(published, func(issuer string) bool { return sameIssuer(issuer, t.Auth.Issuer) }):
		return t.Auth.Issuer, nil
	}
	return "", fmt.Errorf("oauth.issuer is %q, but the server names %q; check which is right", t.Auth.Issuer, published)
}

type cachedIssuer struct {
	Fetched  time.Time              `json:"fetched"`
	Metadata oauthex.AuthServerMeta `json:"metadata"`
}

func (m *Manager) issuerMetadata(ctx context.Context, g guard, issuer string) (oauthex.AuthServerMeta, error) {
	var entry cachedIssuer
	if err := g.checkURL(issuer); err != nil {
		return entry.Metadata, fmt.Errorf("authorization server %q: %w", issuer, err)
	}
	if text, err := os.ReadFile(m.issuerPath(issuer)); err == nil && json.Unmarshal(text, &entry) == nil && time.Since(entry.Fetched).Abs() < issuerCacheLife {
		return entry.Metadata, nil
	}
	client, witness := g.client(), &errorWitness{next: g}
	client.Transport = witness
	found, err := auth.GetAuthServerMetadata(ctx, issuer, client)
	if err != nil {
		return entry.Metadata, fmt.Errorf("authorization server %q: %w", issuer, cmp.Or(witness.err, err))
	}
	if found == nil {
		return entry.Metadata, fmt.Errorf(`no OAuth metadata at %q; for a server that takes an API key, set auth.type to "apikey"; `+
			"for OAuth without discovery, set oauth.authorizationUrl, oauth.tokenUrl and oauth.clientId", issuer)
	}
	if text, err := json.Marshal(cachedIssuer{time.Now(), *found}); err == nil {
		// A login works as well without its cache.
		_ = store.WriteCache(m.issuerPath(issuer), text)
	}
	return *found, nil
}

// An errorWitness keeps a network error, which the SDK passes on only as text.
type errorWitness struct {
	next http.RoundTripper
	err  error
}

func (w *errorWitness) RoundTrip(req *http.Request) (resp *http.Response, _ error) {
	resp, w.err = w.next.RoundTrip(req)
	return resp, w.err
}

// forgetIssuer follows a failure that stale metadata could have caused.
func (m *Manager) forgetIssuer(issuer string) { os.Remove(m.issuerPath(issuer)) }

func (m *Manager) issuerPath(issuer string) string {
	return filepath.Join(m.cacheDir, digest(strings.TrimSuffix(issuer, "/"))+".json")
}
