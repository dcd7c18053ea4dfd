# Generated from operator/applygate/model by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: waitgates.applygate.dev
spec:
  group: applygate.dev
  scope: Namespaced
  names:
    kind: WaitGate
    plural: waitgates
    singular: waitgate
    shortNames:
    - gate
    categories:
    - applygate
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Revision
      type: string
      jsonPath: .status.revision
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        type: object
        description: Stays Pending until what it watches is there and meets its checks.
        required:
        - spec
        properties:
          spec:
            description: What is wanted.
            properties:
              checks:
                description: The gate opens when all of these are met.
                items:
                  description: One thing that the gate waits for.
                  properties:
                    target:
                      description: The objects to watch.
                      properties:
                        apiVersion:
                          description: The group and version, such as apps/v1.
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z0-9][-a-z0-9]*$
                          type: string
                        kind:
                          description: The kind, such as Deployment. It need not be served yet.
                          maxLength: 63
                          pattern: ^[A-Za-z][-A-Za-z0-9]*$
                          type: string
                        name:
                          maxLength: 253
                          pattern: ^[^/%]+$
                          type: string
                          description: The object's name. It need not exist yet.
                        namespace:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                          description: 'The namespace. Default: the gate''s own. Another one needs serviceAccountName.'
                        selector:
                          description: 'Selects objects by label: instead of a name, or with it, to pin a release.'
                          properties:
                            matchLabels:
                              additionalProperties:
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                type: string
                              description: Labels that an object must have.
                              maxProperties: 64
                              type: object
                            matchExpressions:
                              description: Requirements that an object's labels must meet.
                              items:
                                description: A test of one label.
                                properties:
                                  key:
                                    description: The label.
                                    maxLength: 317
                                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]*$
                                    type: string
                                  operator:
                                    description: How the label relates to the values.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values, for In and NotIn.
                                    items:
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                      type: string
                                    maxItems: 64
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                              maxItems: 16
                              type: array
                          type: object
                      required:
                      - apiVersion
                      - kind
                      type: object
                      x-kubernetes-validations:
                      - message: needs a name or a selector
                        rule: has(self.name) || has(self.selector)
                    for:
                      description: 'What to wait for: condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION,
                        create, delete or healthy. Default: healthy.'
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, create,
                          delete or healthy
                        rule: self.matches(r'(?is)^\s*((create|delete|healthy)\s*|(condition|jsonpath|cel)=.*\S.*)$')
                    failWhen:
                      maxLength: 4096
                      type: string
                      x-kubernetes-validations:
                      - message: must be condition=TYPE[=STATUS], jsonpath=PATH[=VALUE], cel=EXPRESSION, create,
                          delete or healthy
                        rule: self.matches(r'(?is)^\s*((create|delete|healthy)\s*|(condition|jsonpath|cel)=.*\S.*)$')
                      description: What fails the gate at once, written like `for`.
                    atLeast:
                      minimum: 1
                      type: integer
                      description: 'How many selected objects must meet the check. Default: all of them, and at
                        least one.'
                    ignoreObservedGeneration:
                      description: 'Trust a status whose observedGeneration is behind, for controllers whose number
                        lags for good. Default: false.'
                      type: boolean
                  required:
                  - target
                  type: object
                  x-kubernetes-validations:
                  - message: a name matches one object
                    rule: '!has(self.atLeast) || self.atLeast == 1 || !has(self.target.name)'
                maxItems: 64
                minItems: 1
                type: array
              timeout:
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                type: string
                description: 'How long the gate may stay Pending before it is Failed. Default: for ever.'
              stableFor:
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                type: string
                description: How long the checks must hold without a break.
              latch:
                default: false
                description: Once open, stay open for this generation.
                type: boolean
              revision:
                maxLength: 253
                type: string
                description: Free text. A new revision makes the gate wait again.
              serviceAccountName:
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
                description: The service account of this namespace that the gate reads as. Without one it reads
                  only its own namespace, and asks of a Secret only `create` or `delete`. Of a kind that the built-in
                  `view` role does not cover, it then checks only health, status, and metadata without annotations.
            required:
            - checks
            type: object
          status:
            description: What was found.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes; -1 until the operator has seen the resource.
              specHash:
                type: string
                description: That generation and a hash of its spec. A next generation that only drops defaults
                  restarts nothing.
              lastHandledRequest:
                type: string
                description: The last value of the annotation applygate.dev/requested-at that was acted on.
              conditions:
                items:
                  description: One aspect of the resource's state, in Kubernetes' standard form.
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word for scripts.
                      type: string
                    message:
                      description: The cause, in a sentence for people.
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation that the condition describes.
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                description: Ready, and kstatus's Reconciling and Stalled while they are True. A set also has Applied
                  and Healthy, and Drifted while live objects differ.
              waitingSince:
                format: date-time
                type: string
                description: When the wait that `timeout` limits began. Absent while Ready.
              revision:
                type: string
                description: The last revision that opened.
              phase:
                enum:
                - Pending
                - Open
                - Failed
                type: string
                description: Where the gate stands. A Failed gate goes on watching, and opens if the cause goes
                  away.
              checks:
                items:
                  description: The outcome of one check.
                  properties:
                    state:
                      description: Where the check stands.
                      enum:
                      - Pending
                      - Met
                      - Failed
                      type: string
                    reason:
                      description: The cause, in one word for scripts.
                      type: string
                    message:
                      description: What the check waits for, and what it sees now.
                      type: string
                    observed:
                      type: string
                      description: The observed value, if any. Never a value of a Secret.
                  required:
                  - state
                  - reason
                  - message
                  type: object
                type: array
                description: One result for each check, in the order of spec.checks.
              metSince:
                format: date-time
                type: string
                description: Since when all checks have been met without a break.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
