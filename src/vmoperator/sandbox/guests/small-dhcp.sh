#!/bin/sh
# udhcpc runs this in the small guest, with the lease in its environment.
case $1 in
bound | renew) ifconfig "${interface:?}" "${ip:?}" netmask "${subnet:?}" ;;
esac
