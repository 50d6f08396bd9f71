package oauth

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// usualPort is tried before any free one, so that a client registered by hand has a redirect URI to register.
const usualPort = 19877

// A callback is where the browser returns to.
type callback struct {
	listener    net.Listener // nil when the redirect can only be pasted
	redirectURI string
	path        string
}

// listen opens the callback of t. It prefers the port of a remembered registration, which is then still good.
func listen(t Target, remembered string, pasting bool) (*callback, error) {
	redirect := &url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/callback"}
	port := t.Auth.CallbackPort
	if port != 0 {
		// Other hosts spell it so, and their configs name clients that were registered for them.
		redirect.Host = "localhost"
	}
	if t.Auth.RedirectURI != "" {
		var err error
		if redirect, err = secureURL(t.Auth.RedirectURI); err != nil {
			return nil, fmt.Errorf("oauth.redirectUri: %w", err)
		}
		if isLoopback(redirect.Hostname()) {
			port = cmp.Or(port, portOf(t.Auth.RedirectURI))
		}
	}
	cb := &callback{redirectURI: t.Auth.RedirectURI}
	cb.path = "/" + strings.TrimPrefix(cmp.Or(t.Auth.CallbackPath, redirect.Path), "/")

	// An issuer knows a fixed address only. A client that registers itself can move.
	fixed := port != 0 && (t.Auth.ClientID != "" || t.Auth.RedirectURI != "")
	ports := []int{cmp.Or(port, portOf(remembered), usualPort), 0}
	if fixed {
		ports = ports[:1]
	}
	host := "127.0.0.1"
	if ip := net.ParseIP(redirect.Hostname()); ip.IsLoopback() {
		host = ip.String()
	}
	var err error
	for _, port = range ports {
		if cb.listener, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			port = cb.listener.Addr().(*net.TCPAddr).Port
			break
		}
	}
	if err != nil && (!fixed || !pasting) {
		return nil, fmt.Errorf("cannot listen for the login's redirect: %w; free that port, or use --no-browser and paste the redirect", err)
	}
	if t.Auth.RedirectURI == "" || (!fixed && isLoopback(redirect.Hostname())) {
		redirect.Host, redirect.Path = net.JoinHostPort(redirect.Hostname(), strconv.Itoa(port)), cb.path
		cb.redirectURI = redirect.String()
	}
	return cb, nil
}

// portOf returns the port that a URL states, or 0.
func portOf(raw string) int {
	u, err := url.Parse(raw)
	if err != nil {
		return 0
	}
	port, _ := strconv.Atoi(u.Port())
	return port
}

func (cb *callback) close() {
	if cb.listener != nil {
		cb.listener.Close()
	}
}
