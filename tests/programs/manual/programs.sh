# shellcheck shell=bash
# The only programs that an example can run: PATH is emptied, so any other fails.

set -euo pipefail
: "${binary:?}" "${project:?}"
unset "${!LARDER_@}"
programs=$PATH
export -n PATH
# shellcheck disable=SC2123
PATH=/nonexistent

real() { PATH=$programs command "$@"; }
fail() { echo "$*" >&2; exit 1; }

# Run for real.

curl() { real curl --fail --silent --show-error --noproxy '*' --proto =http --proto-default https "$@"; }
jq() { real jq "$@"; }
mkdir() { real mkdir "$@"; }
promtool() { real promtool "$@"; }

larder() {
    case $1 in
    serve) start_and_stop "$@" ;;
    top)
        # It needs a terminal, and does not fail when a node is silent.
        printf q | SHELL=$BASH real script --quiet --return --command "${binary@Q} ${*@Q}" /dev/null
        "$binary" stats "${@:2}"
        ;;
    *) "$binary" "$@" ;;
    esac
}

start_and_stop() {
    local line daemon status=1
    coproc { LARDER_LISTEN=127.0.0.1:0 LARDER_ADMIN=127.0.0.1:0 LARDER_CACHE_DIR=second exec "$binary" "$@"; }
    daemon=$!
    while ((status)) && read -r -t 20 line; do
        [[ $line != *listening* ]] || status=0
    done <&"${COPROC[0]}"
    kill -KILL "$daemon"
    wait "$daemon" || return "$status"
}

# Loaded by their own checkers.

haproxy() { real haproxy -c "$@"; }
nats-server() { real nats-server -t --config /dev/null "$@"; }
check_nginx() {
    echo "pid nginx.pid; events {} $(<"$1")" >nginx.conf
    real sed -i 's/^http {/& access_log off;/' nginx.conf
    real nginx -t -p "$PWD" -e stderr -c nginx.conf
}

# These need root, a network or many minutes, so only what they name is checked.

has_flags() {
    local help=$1 word
    for word in "${@:2}"; do
        [[ $word != -- ]] || break
        [[ $word != --* || $help == *"${word%%=*}"* ]] || fail "there is no flag $word"
    done
}

exists() { [[ -e $project/$1 ]] || fail "there is no $1"; }
is_script() { [[ -x $project/$1 ]] || fail "there is no script $1"; }
benchmark() { is_script "$1" && has_flags "$(PYTHONDONTWRITEBYTECODE=1 real "$project/$1" --help)" "${@:2}"; }

benches/run() { benchmark benches/run "$@"; }
benches/features.py() { benchmark benches/features.py "$@"; }
benches/mirrors.py() { benchmark benches/mirrors.py "$@"; }
benches/size_curve.py() { benchmark benches/size_curve.py "$@"; }
benches/verbs.py() { benchmark benches/verbs.py "$@"; }
.ci/run() { is_script .ci/run; }
packaging/build-deb() { is_script packaging/build-deb; }

cargo() {
    local verb=$1 help
    [[ $verb != fuzz ]] || { cargo_fuzz "$@"; return; }
    help=$(real cargo "$verb" --help)
    has_flags "$help" "$@"
    while (($#)); do
        case $verb:$1 in
        *:--test) exists "tests/$2" ;;
        *:--bench) exists "benches/$2" ;;
        run:--) larder "${@:2}" ;;
        esac
        shift
    done
}

cargo_fuzz() {
    local word
    for word in "${@#-dict=}"; do
        [[ $word != fuzz/* || -d $word ]] || exists "$word"
        [[ $word != fuzz/seeds/* ]] || exists "fuzz/fuzz_targets/${word##*/}.rs"
    done
}

docker() {
    case $* in
    "build -t larder .") exists Dockerfile ;;
    run*" larder "*) while [[ $1 != larder ]]; do shift; done && "$@" ;;
    *) fail "docker $*" ;;
    esac
}

systemctl() {
    local word
    [[ $1 =~ ^(edit|enable|reload|restart|stop)$ ]] || fail "systemctl $1"
    for word in "${@:2}"; do
        [[ $word == --now ]] || exists "config/systemd/${word/%larder/larder.service}"
    done
}

sudo() { if [[ $1 == -u ]]; then "${@:3}"; else "$@"; fi; }
sudoedit() { [[ -f $1 ]]; }
apt() { [[ $* == "install ./target/debian/larder_"*.deb ]]; }
rsync() { [[ -d ${*: -2:1} ]]; }
