---
- name: Survey the host
  ansible.builtin.command:
    argv: "{{ netcheck_survey_argv }}"
    stdin: "{{ lookup('file', 'survey.sh') }}"
  register: netcheck_survey
  check_mode: false
  changed_when: false

- name: Refuse what would harm the host
  ansible.builtin.fail:
    msg: "{{ netcheck_objection | trim }}"
  when: netcheck_objection | trim | length > 0
  vars:
    netcheck_objection: >-
      {% set found = netcheck_found %}
      {% if netcheck_state == 'absent' %}
      {% if found.prolog_caller and netcheck_wrapper in found.paths %}
      {{ found.prolog_caller }} still needs the prolog wrapper, and jobs would fail without it. Take it out there first.
      {% endif %}
      {% elif found.prolog == 'taken' %}
      {{ netcheck_prolog_link }} is the site's own. Give netcheck_prolog_link another name.
      {% elif found.package and netcheck_format == 'binary' %}
      netcheck is installed from a package here. Name a package in netcheck_source, or uninstall first.
      {% elif netcheck_watch | bool and not netcheck_controller | bool %}
      netcheck_watch needs the operator's identity. Put this host in netcheck_controllers.
      {% elif netcheck_controller | bool and not found.slurm_uid %}
      There is no user {{ netcheck_slurm_user }}. Set netcheck_slurm_user to SlurmUser.
      {% endif %}

- name: Set the firewall's ports
  ansible.builtin.command:
    argv:
      - sh
      - -s
      - "{{ netcheck_state }}"
      - "{{ 'check' if ansible_check_mode else 'apply' }}"
      - "{{ netcheck_ports }}"
      - "{{ netcheck_firewalld_zones | join(' ') }}"
      - "{{ netcheck_firewall_sources | join(' ') }}"
    stdin: "{{ lookup('file', 'firewall.sh') }}"
  when: netcheck_firewall | bool and not netcheck_image
  register: netcheck_filter
  check_mode: false
  changed_when: "'change:' in netcheck_filter.stdout"

- name: Advise on a firewall that the role does not manage
  ansible.builtin.debug:
    msg: >-
      This host has nftables rules of its own. Add to its input chain, and to the file that loads it, for the cluster's networks:
      udp dport { {{ netcheck_control_port }}, {{ netcheck_probe_port }} } accept; tcp dport {{ netcheck_probe_port }} accept
  when: netcheck_filter.stdout | default('') == 'unmanaged'

- name: Bring the host to its state
  ansible.builtin.include_tasks: "{{ netcheck_state }}.yml"
