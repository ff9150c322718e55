package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

type Machine struct {
	ID        string    `json:"id"`
	Phase     string    `json:"phase"`
	Addresses []Address `json:"addresses"`
}

type Provider struct {
	url    string
	client *http.Client
}

func NewProvider(url string) Provider {
	transport := &http.Transport{MaxIdleConnsPerHost: workers}
	return Provider{url, &http.Client{Transport: transport, Timeout: 30 * time.Second}}
}

// Call returns nil for a machine that is gone.
func (p Provider) Call(ctx context.Context, method, path, key string, body any) (*Machine, error) {
	var sent bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&sent).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, p.url+path, &sent)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := p.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusNotFound:
		return nil, nil
	case response.StatusCode >= 300:
		return nil, fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	machine := &Machine{}
	return machine, json.Unmarshal(reply, machine)
}
