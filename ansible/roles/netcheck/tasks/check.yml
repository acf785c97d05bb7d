---
# Two nodes that have passed join in, so that the way out of the rack is checked too.
- name: Check the rack from the control host
  delegate_to: localhost
  run_once: true # noqa: run-once[task]
  become: false
  when:
    - netcheck_check | bool and netcheck_state == 'present' and not ansible_check_mode
    - not netcheck_image and not netcheck_controller | bool
  vars:
    netcheck_peers: "{{ hostvars['localhost'].netcheck_passed | default([]) }}"
  block:
    - name: Run netcheck
      ansible.builtin.command:
        argv: >-
          {{ ['sh', '-c', lookup('file', 'check.sh'), 'check.sh', netcheck_source, netcheck_format, netcheck_command,
          '--config', '/dev/stdin', '--pki', netcheck_pki_dir ~ '/operator', '--format', 'json',
          '--nodes', (ansible_play_batch + netcheck_peers) | join(',')] + netcheck_check_args }}
        stdin: "{{ netcheck_check_config }}\n"
      register: netcheck_result
      changed_when: false
      failed_when: false

    - name: Judge the rack
      ansible.builtin.assert:
        that: netcheck_report.verdict in netcheck_check_accepts
        success_msg: "Rack {{ netcheck_rack }}: {{ netcheck_words }}"
        fail_msg: "Stopped at rack {{ netcheck_rack }}: {{ netcheck_words }}"
      vars:
        netcheck_report: "{{ netcheck_result.stdout | from_json if netcheck_result.stdout | default('') else {'verdict': 'error', 'findings': []} }}"
        netcheck_words: >-
          {{ netcheck_report.verdict }}.
          {% for finding in (netcheck_report.findings | rejectattr('severity', 'eq', 'info') | list)[:5] %}
          {{ finding.summary }} Next: {{ finding.advice }}
          {% endfor %}
          {{ netcheck_result.stderr | default('', true) or ('' if netcheck_report.verdict != 'error' else netcheck_result.msg) }}

    - name: Keep peers for the next rack
      delegate_facts: true
      ansible.builtin.set_fact:
        netcheck_passed: "{{ (ansible_play_batch + netcheck_peers)[:2] }}"
