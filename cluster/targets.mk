# From `ray up` to `ray down`: see docs/cluster.md. The Makefile defines VENV, PYTHON and INSTALLED.
CLUSTER ?= cluster/gpu.yaml
RAY = $(VENV)/bin/ray
LAUNCHER = $(VENV)/.installed-launcher
REHEARSAL = $(VENV)/.installed-rehearsal
FETCH = mkdir -p runs/cluster && $(RAY) rsync-down "$(CLUSTER)" '~/runs/' runs/cluster/

.PHONY: cluster-up cluster-submit cluster-watch cluster-fetch cluster-down rehearse

cluster-up: $(LAUNCHER)
	$(RAY) up --disable-usage-stats --no-config-cache "$(CLUSTER)"

# ARGS and DATA come through the environment, so their quotes reach the head as typed.
cluster-submit: $(LAUNCHER)
	if [ -n "$$DATA" ]; then $(RAY) rsync-up "$(CLUSTER)" "$$DATA" '~/data/'; fi
	$(RAY) exec --tmux "$(CLUSTER)" \
		"cd && RAY_AUTH_MODE=token zoomsweep-env/bin/python -m sweep compute=cluster $$ARGS"

cluster-watch: $(LAUNCHER)
	$(RAY) attach --tmux "$(CLUSTER)"

cluster-fetch: $(LAUNCHER)
	$(FETCH)

# The runs go with the head, so they are fetched first. Ray asks before it ends anything.
cluster-down: $(LAUNCHER)
	@$(FETCH) || [ "$(FORCE)" = 1 ] || { \
		echo "error: the runs were not fetched, so the cluster is left as it is." \
			"FORCE=1 ends it regardless." >&2; exit 1; }
	$(RAY) down "$(CLUSTER)"
	$(PYTHON) cluster/stop.py "$(CLUSTER)"

rehearse: $(REHEARSAL)
	$(PYTHON) -m tests.cluster.rehearsal --wheels $(VENV)/wheels $(ARGS)

# Ray needs boto3 to reach AWS.
$(LAUNCHER): $(INSTALLED)
	$(PYTHON) -m pip install --disable-pip-version-check -q -c constraints.txt boto3
	@touch $@

$(REHEARSAL): $(LAUNCHER)
	$(PYTHON) -m pip install --disable-pip-version-check -q -c constraints.txt moto flask-cors pexpect
	@touch $@
